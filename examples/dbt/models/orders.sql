{{ config(
    materialized='incremental', incremental_strategy='merge', unique_key='id', on_schema_change='sync_all_columns',
    meta={'iceberg': {'partition_by': 'month(ordered_on)', 'sort_by': 'customer'}}
) }}

select * from {{ ref('raw_orders') }}
{% if is_incremental() %}
where updated_at > (select max(updated_at) from {{ this }})
{% endif %}
