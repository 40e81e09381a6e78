// Finds whose addresses a packet carries. Later tables match on sites instead of prefixes, so they
// need no entry for every pair of a local and a remote prefix.
//
// The tables are ternary, with the prefix length as priority, because an IPv6 address is two fields.

control Sites(inout headers_t hdr, inout frame_t frame) {
    action from_site(site_t site) {
        frame.source = site;
    }

    action to_site(site_t site) {
        frame.destination = site;
    }

    table source_v4 {
        key = { hdr.ipv4.source : ternary @name("address"); }
        actions = { from_site; }
        const default_action = from_site(SITE_UNKNOWN);
        size = PREFIX_ENTRIES;
    }

    table destination_v4 {
        key = { hdr.ipv4.destination : ternary @name("address"); }
        actions = { to_site; }
        const default_action = to_site(SITE_UNKNOWN);
        size = PREFIX_ENTRIES;
    }

    table source_v6 {
        key = {
            hdr.ipv6.source_high : ternary @name("address_high");
            hdr.ipv6.source_low : ternary @name("address_low");
        }
        actions = { from_site; }
        const default_action = from_site(SITE_UNKNOWN);
        size = PREFIX_ENTRIES;
    }

    table destination_v6 {
        key = {
            hdr.ipv6.destination_high : ternary @name("address_high");
            hdr.ipv6.destination_low : ternary @name("address_low");
        }
        actions = { to_site; }
        const default_action = to_site(SITE_UNKNOWN);
        size = PREFIX_ENTRIES;
    }

    apply {
        if (hdr.ipv4.isValid()) {
            source_v4.apply();
            destination_v4.apply();
        } else if (hdr.ipv6.isValid()) {
            source_v6.apply();
            destination_v6.apply();
        }
    }
}
