# Sends nextid's alerts to a chat tool. Keep the receiver that suits yours, and put your own URL in it.
route:
  receiver: other-alerts
  routes:
    - matchers: ['alertname =~ "Nextid.*"']
      receiver: chat
      group_by: [alertname, queue]
      group_wait: 10s
      repeat_interval: 4h

receivers:
  - name: other-alerts
  - name: chat
    # Slack, Mattermost, Rocket.Chat, and Discord with /slack after its URL, all take this form.
    slack_configs:
      - api_url: https://chat.example.com/hooks/your-token
        send_resolved: true
        title: "{{ .GroupLabels.alertname }}"
        text: "{{ range .Alerts }}{{ .Annotations.summary }}\n{{ end }}"
    # DingTalk, Feishu and others need a bridge, which takes Alertmanager's own JSON.
    webhook_configs:
      - url: http://chat-bridge.example.com:8060/send
        send_resolved: true
