// Moves a layer one member on in the schedule of docs/wire-format.md.

control Advance(in bit<32> index, in bit<16> interleave, in bit<8> r, inout bit<16> bin,
                inout bit<8> round, inout bit<8> phase) {
    apply {
        bin = bin + 1;
        if (bin == interleave) {
            bin = 0;
            round = round + 1;
            if (round == r) {
                round = 0;
            }
            phase = round;
        }
        layer_bin.write(index, bin);
        layer_round.write(index, round);
        layer_phase.write(index, phase);
    }
}
