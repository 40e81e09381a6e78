// The walk, as a state machine. A member is eaten from the front, a row a pass, and a repair is
// grown from the back:
//
//   ABSORB.. > RECORD > (CLOSE) > EAT.. > FIRE > RECIPE.. > READ_BACK, READ_FRONT.. > SEGMENT
//                                              > PEEK     > READ_BACK, READ_FRONT.. > SEGMENT
//
// It ends after RECORD or CLOSE unless that pass completed the bin.

// What the registers do in this pass.
typedef bit<8> access_t;
const access_t ACCESS_NONE = 0;
const access_t ACCESS_WRITE = 1;
const access_t ACCESS_XOR = 2;
const access_t ACCESS_BACK = 3;
const access_t ACCESS_FRONT = 4;
const access_t ACCESS_NEW_LEDGER = 5;
const access_t ACCESS_LEDGER = 6;
const access_t ACCESS_RECIPE = 7;
const access_t ACCESS_PEEK = 8;
const access_t ACCESS_STALE = 9;

struct pass_t {
    access_t access;
    // The step, row and recipe entry of this pass. The packet's header moves on to the next.
    op_t op;
    index_t row;
    index_t entry;
}

// A tag that is less than this ahead of the packet's belongs to a later generation of the same
// bin. Any other is from an earlier generation or another epoch.
#define TAG_WINDOW 1024
// Matches on that lead. LATER includes SAME.
#define SAME 0
#define LATER 0 &&& (0xFFFFFFFF - (TAG_WINDOW - 1))

// Takes a row or a ledger over for this packet's generation, unless a later one has it. The result
// is how far ahead the tag there was.
control Claim(in op_t op, in step_t step, inout bit<32> lead) {
    REGISTER(bit<32>, tags, LEDGER + CELLS);
    UPDATE(claim, tags, bit<32>, {
        result = value - step.tag;
        if ((int<32>) (value - step.tag) < 0 || (int<32>) (value - step.tag) >= TAG_WINDOW) {
            value = step.tag;
        }
    })
    UPDATE(compare, tags, bit<32>, { result = value - step.tag; })

    @hidden action take() { FETCH(lead, claim, step.index); }
    @hidden action look() { FETCH(lead, compare, step.index); }

    // An `if` would make two tables, and the compiler may put them into different stages.
    @hidden table claims {
        key = { op : ternary; }
        actions = { take; look; NoAction; }
        const entries = {
            OP_ABSORB : take();
            OP_RECORD : take();
            OP_CLOSE : take();
            _ : look();
        }
        // A default action cannot have a register's index.
        const default_action = NoAction();
        size = 8;
    }

    apply {
        claims.apply();
    }
}

control Steps(inout walk_headers_t hdr, in bit<32> lead, inout pass_t pass) {
    action does(access_t access) {
        pass.access = access;
        pass.op = hdr.head.op;
        pass.row = hdr.step.index;
        pass.entry = hdr.step.entry;
    }

    action absorb(access_t access) {
        does(access);
        hdr.head.left = hdr.head.left - 1;
        hdr.step.index = hdr.step.index - CELLS;
    }

    action absorb_last(access_t access) {
        does(access);
        hdr.head.op = OP_RECORD;
        hdr.step.index = hdr.step.cell + LEDGER;
    }

    action recipe() {
        does(ACCESS_RECIPE);
        hdr.head.left = hdr.head.left - 1;
        hdr.step.entry = hdr.step.entry + 1;
    }

    action last_entry(access_t access) {
        does(access);
        hdr.head.op = OP_READ_BACK;
        hdr.head.left = hdr.step.units[7:0];
        hdr.step.index = hdr.step.then_cell;
    }

    action read1(access_t access, op_t next) {
        does(access);
        hdr.head.op = next;
        hdr.front3.setValid();
    }

    action read2(access_t access, op_t next) { read1(access, next); hdr.front2.setValid(); }
    action read3(access_t access, op_t next) { read2(access, next); hdr.front1.setValid(); }

    action read4(access_t access, op_t next, index_t onward) {
        read3(access, next);
        hdr.front0.setValid();
        hdr.head.left = hdr.head.left - 4;
        hdr.step.index = hdr.step.index + onward;
    }

    #define READS(op, access, next, onward)          \
        (op, 1, SAME) : read1(access, OP_SEGMENT);    \
        (op, 2, SAME) : read2(access, OP_SEGMENT);    \
        (op, 3, SAME) : read3(access, OP_SEGMENT);    \
        (op, 4, SAME) : read4(access, OP_SEGMENT, 0); \
        (op, _, SAME) : read4(access, next, onward);

    table steps {
        key = { hdr.head.op : ternary; hdr.head.left : ternary; lead : ternary; }
        actions = {
            does; absorb; absorb_last; recipe; last_entry; read1; read2; read3; read4;
        }
        const entries = {
            (OP_EAT1 &&& 0xF8, _, _) : does(ACCESS_NONE);

            (OP_ABSORB, 1, SAME) : absorb_last(ACCESS_XOR);
            (OP_ABSORB, _, SAME) : absorb(ACCESS_XOR);
            (OP_RECORD, _, SAME) : does(ACCESS_LEDGER);
            (OP_CLOSE, _, SAME) : does(ACCESS_LEDGER);
            (OP_RECIPE, 1, SAME) : last_entry(ACCESS_RECIPE);
            (OP_RECIPE, _, SAME) : recipe();
            (OP_PEEK, _, SAME) : last_entry(ACCESS_PEEK);
            READS(OP_READ_BACK, ACCESS_BACK, OP_READ_FRONT, 0)
            READS(OP_READ_FRONT, ACCESS_FRONT, OP_READ_BACK, CELLS)

            (_, _, LATER) : does(ACCESS_STALE);

            // The first of its generation here. Overwriting is what heals a spoiled cell.
            (OP_ABSORB, 1, _) : absorb_last(ACCESS_WRITE);
            (OP_ABSORB, _, _) : absorb(ACCESS_WRITE);
            (OP_RECORD, _, _) : does(ACCESS_NEW_LEDGER);
            (OP_CLOSE, _, _) : does(ACCESS_NEW_LEDGER);
        }
        const default_action = does(ACCESS_STALE);
        size = 32;
    }

    apply {
        steps.apply();
    }
}
