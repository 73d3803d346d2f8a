"""The filter step as Amaranth gateware, with its benches and the board build."""
