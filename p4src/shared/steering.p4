// The one place that decides whether a helper sees a frame, and which helper.

control Steering(inout headers_t hdr, inout frame_t frame, inout port_t helper_port,
                 inout session_t session) {
    action pass() {
        frame.verdict = VERDICT_PASS;
    }

    // Forward the frame, and send a copy.
    action mirror(session_t clone_session) {
        frame.verdict = VERDICT_MIRROR;
        session = clone_session;
    }

    // Send it through the helper while the helper's lease holds. Otherwise pass.
    action divert(port_t port) {
        frame.verdict = VERDICT_DIVERT;
        helper_port = port;
    }

    // It is for the edge itself.
    action deliver(port_t port) {
        frame.verdict = VERDICT_DELIVER;
        helper_port = port;
    }

    table steering {
        key = {
            frame.side : ternary @name("side");
            hdr.ethernet.destination : ternary @name("mac");
            frame.ether_type : ternary @name("ether_type");
            frame.source : ternary @name("source");
            frame.destination : ternary @name("destination");
            frame.shard : ternary @name("shard");
            frame.protocol : ternary @name("protocol");
            frame.source_port : ternary @name("source_port");
            frame.destination_port : ternary @name("destination_port");
        }
        actions = { pass; mirror; divert; deliver; }
        const default_action = pass();
        size = STEERING_ENTRIES;
    }

    apply {
        steering.apply();
    }
}
