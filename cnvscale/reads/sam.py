"""The numbers of the SAM specification."""

PAIRED, UNMAPPED, MATE_UNMAPPED, REVERSE, MATE_REVERSE, SECOND = 0x1, 0x4, 0x8, 0x10, 0x20, 0x80
QC_FAILED, DUPLICATE, NOT_PRIMARY = 0x200, 0x400, 0x900

INSERT, DELETE, SKIP, SOFT, HARD = 1, 2, 3, 4, 5
# A bit for each CIGAR operation. The bases of a read, here, are those that are not clipped.
CONSUMES_REFERENCE, CONSUMES_READ = 0b110001101, 0b110000011

BASES = b"=ACMGRSVTWYHKDBN"  # by their 4-bit codes
