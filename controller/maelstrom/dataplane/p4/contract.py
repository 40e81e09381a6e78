"""The pipeline's numbers that P4Info does not carry. p4src/shared/define.p4 has the same."""

SIDE_LAN, SIDE_WAN, SIDE_HELPER = range(3)

SITE_UNKNOWN = 0
# Peers' prefixes have their channel's number, and their edges this much more.
SITE_EDGE = 0x80
SITE_SELF = 0xFE
SITE_LOCAL = 0xFF

RECIRCULATION_PORT = 508
RECIRCULATION_SESSION = 1
# A rack's helpers have the next ones.
MIRROR_SESSION = 2

FLAG_DELAYED = 0x02
ROW_BYTES = 256

# In the order of the counters' indices.
UNPROTECTED = ("not_ip", "malformed", "no_channel", "excluded", "too_long", "held", "encapsulated")
DROPPED = ("stale_pass", "spoiled_bin", "late_repair", "muted", "helper_frame")
