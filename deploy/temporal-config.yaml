# Temporal's dynamic configuration for docker-compose.yml.
# Lets the workers use the search attributes as soon as setup has registered them.
system.forceSearchAttributesCacheRefreshOnRead:
  - value: true
