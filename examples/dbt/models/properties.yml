models:
  - name: monthly_sales
    description: Orders and revenue by month.
    config:
      contract: {enforced: true}
      persist_docs: {relation: true}
      meta:
        iceberg: {format_version: 3}
    columns:
      - {name: month, data_type: date, constraints: [{type: primary_key}]}
      - {name: orders, data_type: bigint}
      - {name: revenue, data_type: "numeric(18,2)"}
  - name: orders
    columns:
      - name: id
        data_tests: [unique, not_null]
