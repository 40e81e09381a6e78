// The XORs. A register holds two words of every row: one of its front half and one of its back
// half. Both are written in one pass, but Tofino 1 reads out only one.

control Word(inout bit<32> front, inout bit<32> back, in access_t access, in index_t row) {
    PAIR_REGISTER(32, words, ROWS * CELLS);
    PAIR_UPDATE(overwrite, words, 32, { value.low = back; value.high = front; })
    PAIR_UPDATE(combine, words, 32, {
        value.low = value.low ^ back;
        value.high = value.high ^ front;
    })
    PAIR_UPDATE(low, words, 32, { result = value.low; })
    PAIR_UPDATE(high, words, 32, { result = value.high; })

    action write() { STORE(overwrite, row); }
    action xor() { STORE(combine, row); }
    action read_back() { FETCH(front, low, row); }
    action read_front() { FETCH(front, high, row); }

    table word {
        key = { access : ternary; }
        actions = { write; xor; read_back; read_front; @defaultonly NoAction; }
        const entries = {
            ACCESS_WRITE : write();
            ACCESS_XOR : xor();
            ACCESS_BACK : read_back();
            ACCESS_FRONT : read_front();
        }
        const default_action = NoAction();
        size = 4;
    }

    apply {
        word.apply();
    }
}

control Unit(inout unit_t front, inout unit_t back, in pass_t pass) {
    Word() w0;
    Word() w1;
    Word() w2;
    Word() w3;
    Word() w4;
    Word() w5;
    Word() w6;
    Word() w7;

    apply {
        w0.apply(front.w0, back.w0, pass.access, pass.row);
        w1.apply(front.w1, back.w1, pass.access, pass.row);
        w2.apply(front.w2, back.w2, pass.access, pass.row);
        w3.apply(front.w3, back.w3, pass.access, pass.row);
        w4.apply(front.w4, back.w4, pass.access, pass.row);
        w5.apply(front.w5, back.w5, pass.access, pass.row);
        w6.apply(front.w6, back.w6, pass.access, pass.row);
        w7.apply(front.w7, back.w7, pass.access, pass.row);
    }
}

control Rows(inout walk_headers_t hdr, in pass_t pass) {
    Unit() unit0;
    Unit() unit1;
    Unit() unit2;
    Unit() unit3;

    apply {
        unit0.apply(hdr.front0, hdr.back0, pass);
        unit1.apply(hdr.front1, hdr.back1, pass);
        unit2.apply(hdr.front2, hdr.back2, pass);
        unit3.apply(hdr.front3, hdr.back3, pass);
    }
}
