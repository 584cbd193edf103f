# `on` and `no` are text in a config, and a key stands against a merged one wherever the merge is.
failurePolicy: Ignore
profiles:
- &first
  schedulerName: on
  plugins:
    multiPoint:
      enabled: [{name: LeastFragmentation}, {name: Rules, weight: 0x10}]
  pluginConfig:
  - name: Rules
    args:
      filters:
      - name: team
        reason: no
        expression: |
          node.metadata.annotations[?'example.com/team'].orValue('') == 'on'
- schedulerName: default-scheduler
  <<: *first
