# Scrapes a program that was started with HEAPLENS_LISTEN=on and HEAPLENS_TOKEN.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: heaplens
    scrape_interval: 30s
    authorization:
      credentials_file: token
    static_configs:
      - targets: ["127.0.0.1:9473"]
