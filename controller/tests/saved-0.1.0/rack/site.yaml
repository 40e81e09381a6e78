# Site A's edge on a Linux machine. docs/site-file.md describes every key.
version: 1
site: a
target: linux
ports:
  lan: lan0
  wan: wan0
edge:
  address: 10.1.0.255
  gateway: 10.1.0.254
prefixes:
  - 10.1.0.0/24
  - fd00:1::/64
peers:
  b:
    address: 10.2.0.253
    prefixes:
      - 10.2.0.0
      - fd00:2::/64
    code: xor:8:1,19,41
    flush_age: 10ms
    budget: 40MB/S
# The store.rack: {etcd: 'http://127.0.0.1:2379'}
