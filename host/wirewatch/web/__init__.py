"""The dashboard and REST API. `wirewatch.web.app.create_app` puts them in front of a monitor."""
