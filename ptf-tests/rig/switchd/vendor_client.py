"""Reads and writes a switch with the SDE's own client. It runs alone, with the SDE's packages.

It prints some tables as JSON, and then adds an entry to `steering`.
"""

import json
import sys

from bfrt_grpc import client

interface = client.ClientInterface(sys.argv[1], client_id=7, device_id=0, perform_subscribe=False)
info, everywhere = interface.bfrt_info_get("maelstrom"), client.Target(0)
found = {}
for name in sys.argv[2:]:
    rows = info.table_get(name).entry_get(everywhere, None, {"from_hw": False}, p4_name="maelstrom")
    found[name] = [(key.to_dict(), data.to_dict()) for data, key in rows if key]
print(json.dumps(found, default=list))

table = info.table_get("steering.steering")
key = [client.KeyTuple("ether_type", 0x88B5, 0xFFFF), client.KeyTuple("$MATCH_PRIORITY", 2**24 - 8)]
data = table.make_data([client.DataTuple("port", 300)], "FrontIngress.steering.deliver")
table.entry_add(everywhere, [table.make_key(key)], [data], p4_name="maelstrom")
