"""The pages. They only show: their forms act through the REST API."""
