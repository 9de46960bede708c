{{ config(
    materialized='incremental', incremental_strategy='delete+insert', unique_key='customer',
    on_schema_change='sync_all_columns', meta={'iceberg': {'partition_by': 'bucket(4, customer)'}}
) }}

select customer, avg(amount) as mean_amount, max(updated_at) as updated_at
from {{ ref('orders') }}
group by customer
{% if is_incremental() %}
having max(updated_at) > (select max(updated_at) from {{ this }})
{% endif %}
