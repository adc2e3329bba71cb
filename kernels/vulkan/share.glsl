// A Share is the expert of a block, and the rows of the operand from first on that
// it takes: as many as the kernel does at a time, or up to end.
struct Share { uint expert, first, end; };
ARRAY(Shares, Share, 4);
