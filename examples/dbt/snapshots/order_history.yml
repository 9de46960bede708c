snapshots:
  - name: order_history
    relation: ref('raw_orders')
    config:
      unique_key: id
      strategy: timestamp
      updated_at: updated_at
      hard_deletes: invalidate
