kind: merge
unique_key: id
source: shop.orders
config:
  page_size: 200
