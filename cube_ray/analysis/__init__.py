"""Predictions in; scores, statistics, tables and figures out."""
