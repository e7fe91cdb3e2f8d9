name: freshcred
description: Exports env sets to the later steps of a job, and revokes them when it ends.
inputs:
  sets:
    description: The env sets to export, one to a line. A later one overrides an earlier.
    required: true
  config:
    description: The config file. The default is FRESHCRED_CONFIG, or the usual places.
  min-ttl:
    description: The least life that each credential must have, such as the job's length.
runs:
  using: node24
  main: main.mjs
  post: post.mjs
  post-if: always()
