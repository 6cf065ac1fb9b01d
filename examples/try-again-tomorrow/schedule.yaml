name: order-when-in-stock
cron: "0 9 * * *"
timezone: Asia/Shanghai
workflow: order-part
input: { sku: A-1 }
until: completed
max_ticks: 14
