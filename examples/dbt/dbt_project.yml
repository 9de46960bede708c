name: shop
profile: shop

flags:
  send_anonymous_usage_stats: false

# These hooks are all that it takes to store tables as Iceberg. dbt's temporary tables stay in heap.
models:
  +pre-hook: SET LOCAL default_table_access_method = iceberg
snapshots:
  +pre-hook: SET LOCAL default_table_access_method = iceberg
seeds:
  +pre-hook: SET LOCAL default_table_access_method = iceberg
  shop:
    raw_orders:
      +column_types: {amount: "numeric(10,2)", status: varchar(10)}
