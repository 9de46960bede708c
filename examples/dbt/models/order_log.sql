{{ config(materialized='incremental', incremental_strategy='append', on_schema_change='append_new_columns') }}

select * from {{ ref('raw_orders') }}
{% if is_incremental() %}
where updated_at > (select max(updated_at) from {{ this }})
{% endif %}
