# Site A's edge on a Tofino under Stratum. Which connectors share a pipe differs between platforms.
version: 1
site: a
target: tofino
switch:
  protocol: p4runtime
  address: 192.0.2.10:9559
ports:
  lan: 9/0
  wan: 10/0
  helper: {port: 11/0, speed: 100G, fec: rs}
  return: 68
  loopbacks: [1/0, 2/0, 3/0, 4/0, 5/0, 6/0, 7/0, 8/0, 25/0, 26/0, 27/0, 28/0, 29/0, 30/0, 31/0, 32/0]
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
