{{ config(materialized='materialized_view') }}

select id, ordered_on from {{ ref('orders') }} where status = 'open'
