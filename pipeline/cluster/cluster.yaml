# Where a sweep runs: `sparsesweep run sweep.yaml --cluster NAME`.
#
# Profiles are read from --cluster-file, else from ./cluster.yaml, else from this file, which ships
# with sparsesweep. `kind` picks the system. `scale` or `adapt` sets the size. Every other key goes
# to the Dask class named below, under Dask's own name for it.

# Threads in the driver's process. This is what runs without --cluster.
local:
  kind: threads
  # num_workers: 4               # default: one for each core

# Worker processes on this machine (distributed.LocalCluster), reachable on loopback only.
# Use it for Dask's dashboard, or to try a sweep on Dask's distributed scheduler.
processes:
  kind: processes
  # n_workers: 4                 # default: one for each core
  # memory_limit: 4GB            # for each worker

# Batch systems (dask_jobqueue.SLURMCluster and its siblings). `cores` and `memory` are for one job.
# Workers reach the driver over TLS, with keys made for the run. Jobs that end are replaced.
slurm:
  kind: slurm
  cores: 8
  memory: 16GB
  walltime: "01:00:00"
  scale: {jobs: 4}
  # queue: compute
  # account: my-project
  # interface: ib0                             # the network that the driver and the nodes share
  # job_script_prologue: [module load python]
  # job_extra_directives: [--qos=long]
  # log_directory: logs                        # default: removed at the end of the run
  # shared_temp_directory: /scratch/me         # holds the keys; default: your home folder

# As many jobs as would finish the work left in `target_duration`, within these bounds.
slurm-adaptive:
  kind: slurm
  cores: 8
  memory: 16GB
  walltime: "01:00:00"
  adapt: {minimum_jobs: 0, maximum_jobs: 50, target_duration: 5 minutes}

pbs: {kind: pbs, cores: 8, memory: 16GB, walltime: "01:00:00", scale: {jobs: 4}}
sge: {kind: sge, cores: 1, memory: 2GB, walltime: "01:00:00", scale: {jobs: 32}}
lsf: {kind: lsf, cores: 8, memory: 16GB, walltime: "01:00", scale: {jobs: 4}}
moab: {kind: moab, cores: 8, memory: 16GB, walltime: "01:00:00", scale: {jobs: 4}}
htcondor: {kind: htcondor, cores: 1, memory: 2GB, disk: 1GB, scale: {jobs: 32}}
oar:
  kind: oar
  cores: 8
  memory: 16GB
  memory_per_core_property_name: not_applicable  # or your site's name for it, such as memcore
  walltime: "01:00:00"
  scale: {jobs: 4}

# Hosts that you can log in to without a password, with the options of distributed.SSHCluster.
# Every host runs workers. The scheduler runs with the driver, which they reach over TLS.
ssh:
  kind: ssh
  hosts: [localhost]                           # such as [node1, node2]
  # remote_python: /home/me/venv/bin/python    # default: the path of the driver's Python
  # connect_options: {username: me, port: 22}  # for asyncssh.connect
  # worker_options: {n_workers: 8, nthreads: 1}  # default: one worker, with a thread for each core

# A scheduler that is already running (distributed.Client): Kubernetes, Gateway, `dask scheduler`.
# It is left running. `--cluster tcp://HOST:PORT` does the same without a profile.
scheduler:
  kind: scheduler
  address: tcp://127.0.0.1:8786
  # scheduler_file: scheduler.json             # in place of the address
  # security: {tls_ca_file: ca.pem, tls_client_cert: me.pem, tls_client_key: me.key}
