// Adds a member or a closing to its cell's ledger. Passes of different packets interleave, so
// whichever of them completes the sum is the one that fires the bin.

control Ledger(inout walk_headers_t hdr, in access_t access, inout reason_t fate) {
    REGISTER(bit<16>, sums, CELLS);
    UPDATE(restart, sums, bit<16>, { result = value; value = hdr.step.ledger; })
    UPDATE(add, sums, bit<16>, { value = value + hdr.step.ledger; result = value; })

    REGISTER(bit<16>, lengths, CELLS);
    UPDATE(first_length, lengths, bit<16>, { value = hdr.head.length; })
    UPDATE(longest, lengths, bit<16>, {
        if (value < hdr.head.length) {
            value = hdr.head.length;
        }
        result = value;
    })

    bit<16> abandoned = 0;

    action spoiled() { fate = DROPPED_SPOILED_BIN; }
    action stale() { fate = DROPPED_STALE_PASS; }

    // A ledger was spoiled if its bin had closed, but it never became complete.
    table fates {
        key = { access : ternary; abandoned : ternary; }
        actions = { spoiled; stale; NoAction; }
        const entries = {
            (ACCESS_STALE, _) : stale();
            (_, 0 &&& 0xFF00) : NoAction();
            (_, LEDGER_COMPLETE &&& 0xFF) : NoAction();
        }
        const default_action = spoiled();
        size = 4;
    }

    apply {
        if (access == ACCESS_NEW_LEDGER) {
            FETCH(abandoned, restart, hdr.step.cell);
        } else if (access == ACCESS_LEDGER) {
            FETCH(hdr.step.ledger, add, hdr.step.cell);
        }
        if (access == ACCESS_NEW_LEDGER) {
            STORE(first_length, hdr.step.cell);
        } else if (access == ACCESS_LEDGER) {
            FETCH(hdr.head.length, longest, hdr.step.cell);
        }
        fates.apply();
    }
}
