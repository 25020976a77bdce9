"""The plan of a study, then one module a stage. Only this package imports Ray."""
