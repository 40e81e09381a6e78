// Traffic that the operator wants to see the link as it is. An entry that names a field of one IP
// version also names that version's EtherType.

control Exclusions(inout headers_t hdr, inout frame_t frame) {
    action exclude() {
        frame.excluded = 1;
    }

    action admit() {
        frame.excluded = 0;
    }

    table exclusions {
        key = {
            frame.ether_type : ternary @name("ether_type");
            frame.protocol : ternary @name("protocol");
            frame.source_port : ternary @name("source_port");
            frame.destination_port : ternary @name("destination_port");
            hdr.ipv4.tos : ternary @name("tos");
            hdr.ipv4.source : ternary @name("source");
            hdr.ipv4.destination : ternary @name("destination");
            hdr.ipv6.version_class : ternary @name("version_class");
            hdr.ipv6.source_high : ternary @name("source_high");
            hdr.ipv6.source_low : ternary @name("source_low");
            hdr.ipv6.destination_high : ternary @name("destination_high");
            hdr.ipv6.destination_low : ternary @name("destination_low");
        }
        actions = { exclude; admit; }
        const default_action = admit();
        size = EXCLUSION_ENTRIES;
    }

    apply {
        exclusions.apply();
    }
}
