"""Joins each family's emitter to the plan that its runtime takes."""
