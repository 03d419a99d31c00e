"""iSER with T10-DIF, which both guests' adapters carry and check."""

import struct
import unittest

from guest_pair import FILE_BYTES, RECIPES, GuestPairTest, write_and_read_back

STORE = "/dev/shm/iser"
ATTRIBUTES = "/sys/kernel/config/target/core/fileio_0/iser/attrib"
SECTOR_BYTES = 512
FIELD = struct.Struct(">HHI")  # The guard, the application tag and the reference tag.
BAD_SECTOR = 0x123


def crc_of_byte(byte):
    crc = byte << 8
    for _ in range(8):
        crc = crc << 1 ^ (0x18bb7 if crc & 0x8000 else 0)
    return crc


CRCS = [crc_of_byte(byte) for byte in range(256)]


def guard_of(sector):
    crc = 0
    for byte in sector:
        crc = (crc << 8 & 0xffff) ^ CRCS[crc >> 8 ^ byte]
    return crc


class Protection(GuestPairTest):
    def check_stored_fields(self, data):
        """The initiator's software makes IP checksums, so only an adapter can have made CRCs."""
        sectors = FILE_BYTES // SECTOR_BYTES
        self.target.run(f"head -c {sectors * FIELD.size} {STORE}.protection >fields")
        fields = list(FIELD.iter_unpack((self.folder / "fields").read_bytes()))
        self.assertEqual(len(fields), sectors)
        for index, (guard, _, reference) in enumerate(fields):
            sector = data[index * SECTOR_BYTES:(index + 1) * SECTOR_BYTES]
            self.assertEqual((guard, reference), (guard_of(sector), index), f"sector {index}")

    def check_a_flipped_bit(self, disk, data):
        offset = BAD_SECTOR * SECTOR_BYTES + 100
        (self.folder / "flipped").write_bytes(bytes([data[offset] ^ 4]))
        self.target.run(f"dd if=flipped of={STORE} bs=1 seek={offset} conv=notrunc")
        self.initiator.run(f"! dd if={disk} of=/dev/null bs=64k count=4 iflag=direct")
        self.assertIn(f"PI error found type 0 at sector {BAD_SECTOR:#x} ", self.target.run("dmesg"))

    def test_iser_with_protection_information(self):
        self.boot("roce")
        # With the target's own check off, only an adapter can find a bad block.
        self.target.run(RECIPES["Target: disks"], RECIPES["Target: protection"],
                        f"echo 0 >{ATTRIBUTES}/pi_prot_verify",
                        RECIPES["Target: iSER"])
        self.initiator.run(RECIPES["Initiator: protection"], RECIPES["Initiator: iSER"])
        name = self.find_disk("iser")
        disk = f"/dev/{name}"
        settings = self.initiator.run(f"""cd /sys/block/{name}
            cat device/scsi_disk/*/protection_type integrity/format
            cat integrity/write_generate integrity/read_verify""")
        self.assertEqual(settings.split(), ["1", "T10-DIF-TYPE1-IP", "1", "1"])

        file = self.new_file("payload")
        data = (self.folder / file).read_bytes()
        before = self.initiator.counters()
        self.initiator.run(write_and_read_back(file, disk))
        counted = self.initiator.counters_since(before)
        self.expect_stored(file, STORE)
        for direction in "port_xmit_data", "port_rcv_data":
            self.assertGreaterEqual(4 * counted[direction],
                                    FILE_BYTES // SECTOR_BYTES * (SECTOR_BYTES + FIELD.size))
        self.check_stored_fields(data)
        self.check_a_flipped_bit(disk, data)
        # The session outlives the error, and writing the block again mends it.
        self.initiator.run(write_and_read_back(file, disk))


if __name__ == "__main__":
    unittest.main()
