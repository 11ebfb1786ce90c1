route:
  receiver: team
  group_by: [alertname, job]
  group_wait: 10s
  group_interval: 1m

# A source that is down explains the lag.
inhibit_rules:
  - source_matchers: ['alertname="ERSourceDown"']
    target_matchers: ['alertname="ERLagging"']
    equal: [job, instance]

receivers:
  - name: team # add your webhook, mail or pager here
