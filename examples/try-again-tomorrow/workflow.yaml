# stock.reserve and order.create stand for your own agents. The first fails while the part is out of stock, and the run
# fails with it. With a mesh up:
#   agent-reach workflow save examples/try-again-tomorrow/workflow.yaml
#   agent-reach schedule apply examples/try-again-tomorrow/schedule.yaml
name: order-part
steps:
  reserve:
    capability: stock.reserve
    input: { sku: "${input.sku}" }
  order:
    capability: order.create
    needs: [reserve]
    input: { reservation: "${steps.reserve.id}" }
output: "${steps.order}"
