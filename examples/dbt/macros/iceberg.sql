{# Optional: copy this file into a project for table options, and for schema changes that suit Iceberg. #}

{# Makes a model with meta={'iceberg': {'partition_by': 'month(day)'}} an Iceberg table with those options. #}
{% macro postgres__create_table_as(temporary, relation, sql) -%}
  {%- set options = (config.get('meta') or {}).get('iceberg') -%}
  {%- if temporary or not options -%}
    {{ return(dbt.postgres__create_table_as(temporary, relation, sql)) }}
  {%- endif -%}

  {%- set storage -%}
    using iceberg with (
    {%- for name, value in options.items() -%}
      {{ adapter.quote(name) }} = {{ dbt.string_literal(dbt.escape_single_quotes(value | string)) }}
      {{- ', ' if not loop.last -}}
    {%- endfor -%})
  {%- endset -%}

  {{ config.get('sql_header') or '' }}
  {% if config.get('contract').enforced %}
    {{ get_assert_columns_equivalent(sql) }}
    create table {{ relation }} {{ get_table_columns_and_constraints() }} {{ storage }};
    insert into {{ relation }} ({{ adapter.dispatch('get_column_names', 'dbt')() }})
    {{ get_select_subquery(sql) }};
  {% else %}
    create table {{ relation }} {{ storage }} as (
      {{ sql }}
    );
  {% endif %}
{%- endmacro %}

{# A computed numeric is numeric(38,9) in Iceberg, and plain numeric in dbt's temporary table. That is no change. #}
{% macro postgres__diff_column_data_types(source_columns, target_columns) %}
  {% set rounded = target_columns | selectattr('data_type', 'equalto', 'numeric(38,9)') | map(attribute='name') | list %}
  {% set changes = [] %}
  {% for change in dbt.default__diff_column_data_types(source_columns, target_columns) %}
    {% if change.new_type != 'numeric' or change.column_name not in rounded %}
      {% do changes.append(change) %}
    {% endif %}
  {% endfor %}
  {{ return(changes) }}
{% endmacro %}

{# dbt changes a type by copying the column. A widening needs no copy, and a partition column allows none. #}
{% macro postgres__alter_column_type(relation, column_name, new_column_type) %}
  {% set attempt %}
    do $widen$ begin
      alter table {{ relation }} alter {{ adapter.quote(column_name) }} type {{ new_column_type }};
      set local dbt.widened = true;
    exception when feature_not_supported or datatype_mismatch then
      set local dbt.widened = false;
    end $widen$;
    select current_setting('dbt.widened')::boolean
  {% endset %}
  {% if not run_query(attempt)[0][0] %}
    {% do dbt.default__alter_column_type(relation, column_name, new_column_type) %}
  {% endif %}
{% endmacro %}
