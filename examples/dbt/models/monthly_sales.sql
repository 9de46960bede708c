{{ config(materialized='table') }}

select date_trunc('month', ordered_on)::date as month, count(*) as orders, sum(amount) as revenue
from {{ ref('orders') }}
group by 1
