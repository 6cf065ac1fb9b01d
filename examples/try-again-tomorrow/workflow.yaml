# stock.reserve fails while the part is out of stock, and the run fails with it.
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
