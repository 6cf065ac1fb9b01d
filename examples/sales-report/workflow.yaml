# A sales report that still arrives when its writer dies. With a mesh up, in three terminals:
#   node examples/sales-report/analysts.mjs
#   node examples/sales-report/writer.mjs
#   node examples/sales-report/writer.mjs backup
# Then run this, stop or kill the first writer, and run it again:
#   agent-reach run examples/sales-report/workflow.yaml '{"regions": ["华南", "华东"]}'
name: sales-report
description: Fetches each region's sales, adds them up and writes the report
steps:
  sales:
    capability: sales.fetch
    for_each: input.regions
    input: { region: "${item}" }
  totals:
    capability: sales.total
    needs: [sales]
    input: { regions: "${steps.sales}" }
  report:
    capability: report.write
    needs: [totals]
    input: "${steps.totals}"
output: "${steps.report}"
