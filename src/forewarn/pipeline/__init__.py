"""The night's steps: plain functions, shared by the DAG and the command line."""
