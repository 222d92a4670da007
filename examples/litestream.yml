# Replicates the catalog to a bucket within a second of each change; see docs/catalog.md.
# Install it as /etc/shardstage/litestream.yml. It is written for Litestream 0.5.
#
# The catalog names every dataset's files, so choose a prefix that no `allow` rule covers.

snapshot:
  interval: 24h
  retention: 168h

dbs:
  - path: /var/lib/shardstage/catalog.db
    replica:
      type: s3
      bucket: cluster-backups
      path: shardstage/catalog
      endpoint: https://s3.example.org
      region: us-east-1
      sync-interval: 1s
