"""The physics of an overhead line: weather, trains, wires, their sensors, and faults with known truth."""
