// Before the clone: one layer's bin, slot and generation for a member, or a tick's flush.
//
// A stage cannot divide, so the schedule of docs/wire-format.md is a table. It maps the member's
// position in one period of the layer, r times its interleave, to a bin and an event. A bin's
// number is also its first position, so ticks use the same table.

control Position(in head_t head, in bit<16> last, inout bit<16> position) {
    // The position, and the epoch that it belongs to.
    PAIR_REGISTER(16, positions, CHANNELS + 1);
    PAIR_UPDATE(advance, positions, 16, {
        if (value.high != head.epoch || value.low == last) {
            value.low = 0;
        } else {
            value.low = value.low + 1;
        }
        value.high = head.epoch;
        result = value.low;
    })

    apply {
        FETCH(position, advance, (index_t) head.channel);
    }
}

// `owner` names the channel and epoch. `moment` is now for a member. For a tick, it is the time
// before which a bin must have opened to be due.
control Bin(in bit<32> owner, in time_t moment, in bit<32> width, inout ticket_t ticket) {
    // When the bin opened, and its owner. A closed bin has none.
    PAIR_REGISTER(32, openings, CELLS);
    PAIR_UPDATE(stay_open, openings, 32, {
        result = 0;
        if (value.high == owner) {
            result = 1;
        } else {
            value.low = moment;
        }
        value.high = owner;
    })
    PAIR_UPDATE(close, openings, 32, {
        result = 0;
        if (value.high == owner) {
            result = 1;
        }
        value.high = 0;
    })
    PAIR_UPDATE(open_again, openings, 32, {
        result = 0;
        if (value.high == owner) {
            result = 1;
        }
        value.low = moment;
        value.high = owner;
    })
    PAIR_UPDATE(close_if_due, openings, 32, {
        result = 0;
        if (value.high == owner && (int<32>) (value.low - moment) < 0) {
            result = 1;
            value.high = 0;
        }
    })

    bit<32> open = 0;
    action join() { FETCH(open, stay_open, ticket.bin); }
    action join_and_close() { FETCH(open, close, ticket.bin); }
    action close_and_join() { FETCH(open, open_again, ticket.bin); }
    action flush() { FETCH(open, close_if_due, ticket.bin); }

    table opening {
        key = { ticket.event : exact; }
        actions = { join; join_and_close; close_and_join; flush; @defaultonly NoAction; }
        const entries = {
            EVENT_JOIN : join();
            EVENT_JOIN_AND_CLOSE : join_and_close();
            EVENT_CLOSE_AND_JOIN : close_and_join();
            EVENT_FLUSH : flush();
        }
        const default_action = NoAction();
        size = 4;
    }

    // It rises by the cells that a generation takes, so its low bits are an offset from the bin's
    // first cell.
    REGISTER(bit<32>, generations, CELLS);
    UPDATE(next_generation, generations, bit<32>, { value = value + width; result = value; })
    UPDATE(this_generation, generations, bit<32>, { result = value; })
    action begin_generation() { FETCH(ticket.generation, next_generation, ticket.bin); }
    action keep_generation() { FETCH(ticket.generation, this_generation, ticket.bin); }

    table generation {
        key = { ticket.event : ternary; open[0:0] : ternary @name("open"); }
        actions = { begin_generation; keep_generation; NoAction; }
        const entries = {
            (EVENT_NONE, _) : NoAction();
            (EVENT_FLUSH, _) : keep_generation();
            (EVENT_CLOSE_AND_JOIN, _) : begin_generation();
            (_, 0) : begin_generation();
            (_, 1) : keep_generation();
        }
        const default_action = NoAction();
        size = 8;
    }

    REGISTER(bit<16>, counts, CELLS);
    UPDATE(count_from_one, counts, bit<16>, { result = value; value = 1; })
    UPDATE(count_on, counts, bit<16>, { result = value; value = value + 1; })
    UPDATE(count_none, counts, bit<16>, { result = value; })
    action first_slot() { FETCH(ticket.members, count_from_one, ticket.bin); }
    action next_slot() { FETCH(ticket.members, count_on, ticket.bin); }
    action no_slot() { FETCH(ticket.members, count_none, ticket.bin); }

    table slot {
        key = { ticket.event : ternary; open[0:0] : ternary @name("open"); }
        actions = { first_slot; next_slot; no_slot; NoAction; }
        const entries = {
            (EVENT_NONE, _) : NoAction();
            (EVENT_FLUSH, _) : no_slot();
            (EVENT_CLOSE_AND_JOIN, _) : first_slot();
            (_, 0) : first_slot();
            (_, 1) : next_slot();
        }
        const default_action = NoAction();
        size = 8;
    }

    apply {
        opening.apply();
        generation.apply();
        slot.apply();
        ticket.open = open[7:0];
    }
}

// For a tick, the position comes in as a bin's number, and `lacking` is negative if there is credit
// enough for this layer.
control Layer(in head_t head, in code_t code, inout layer_t layer, in bit<32> lacking,
              inout ticket_t ticket) {
    Position() next;
    Bin() bin;

    action place(index_t first_cell, event_t event) {
        ticket.bin = first_cell;
        ticket.event = event;
    }

    action nowhere() {
        ticket.event = EVENT_NONE;
    }

    table schedule {
        key = {
            head.channel : exact @name("channel");
            head.epoch : exact @name("epoch");
            layer.position : exact @name("position");
        }
        actions = { place; @defaultonly nowhere; }
        const default_action = nowhere();
        size = SCHEDULE_ENTRIES;
    }

    action flush() {
        ticket.event = EVENT_FLUSH;
    }

    table flushing {
        key = { head.op : ternary; ticket.event : ternary; lacking : ternary; }
        actions = { flush; nowhere; NoAction; }
        const entries = {
            (OP_MEMBER, _, _) : NoAction();
            (_, EVENT_NONE, _) : nowhere();
            (_, _, 0x80000000 &&& 0x80000000) : flush();
        }
        const default_action = nowhere();
        size = 4;
    }

    apply {
        if (head.op == OP_MEMBER) {
            next.apply(head, layer.last_position, layer.position);
        }
        schedule.apply();
        flushing.apply();
        bin.apply(code.owner, layer.moment, code.width, ticket);
    }
}
