# Your site's settings, for dask-jobqueue. Copy this file to ~/.config/dask/, or name it in DASK_CONFIG.
jobqueue:
  slurm:
    cores: 8  # of each SLURM job
    memory: 16GiB
    walltime: "02:00:00"
    queue: null
    account: null
    interface: null  # the network between the nodes, such as ib0
    local-directory: null  # a node's own disk, for spilling
    log-directory: slurm-logs
    # Where the workers find their TLS key. Every node must see it; only you can read the files.
    shared-temp-directory: "~"
