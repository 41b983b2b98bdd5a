# Deployments for a Prefect worker that has evalcore installed:
#   prefect work-pool create evalcore --type process
#   prefect deploy --all --prefect-file deploy/prefect.yaml
name: evalcore

# A worker starts each run in a temporary folder. This is the folder that holds evalcore.yaml.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $EVALCORE_PROJECT }}"

deployments:
  - name: all-monitors
    entrypoint: evalcore_flows.flows:monitor_flow
    work_pool: {name: evalcore}
    # Serves every monitor, whatever its own `schedule`: a run with nothing due is cheap.
    schedules: [{cron: "15 * * * *", timezone: UTC}]
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}

  - name: all-monitors
    entrypoint: evalcore_flows.flows:backfill_flow
    work_pool: {name: evalcore}

  - name: all-monitors
    entrypoint: evalcore_flows.flows:baseline_flow
    work_pool: {name: evalcore}
