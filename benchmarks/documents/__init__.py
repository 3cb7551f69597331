"""Generated invoices, tables, forms and dashboards with model-labelled questions."""
