# Site A's edge under bf_switchd. Ports are device ports here: 128 times the pipe, plus the port.
version: 1
site: a
target: tofino
switch:
  protocol: bfrt
  address: 192.0.2.10:50052
ports:
  lan: 4
  wan: 12
  helper: 20
  return: 68
  loopbacks: [128, 132, 136, 140, 144, 148, 152, 156, 160, 164, 168, 172, 176, 180, 184, 188]
helper:
  interface: helper0
edge:
  address: 10.1.0.253
  gateway: 10.1.0.254
prefixes: [10.1.0.0/24, "fd00:1::/64"]
peers:
  b:
    address: 10.2.0.253
    prefixes: [10.2.0.0/24, "fd00:2::/64"]
