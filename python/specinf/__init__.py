"""Start-up glue and example workloads of specinf."""
