"""Asks the vendor's headers, as Debian ships them, where fields lie and what constants are."""

import gzip
import re
import subprocess
import tempfile
from pathlib import Path

PRELUDE = r"""
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <linux/types.h>
typedef __u8 u8; typedef __u16 u16; typedef __u32 u32; typedef __u64 u64;
#define __packed __attribute__((packed))
#define BIT(n) (1ull << (n))
#define BIT_ULL BIT
#define DECLARE_FLEX_ARRAY(type, name) type name[0]
#define struct_group(name, ...) struct { __VA_ARGS__ }
#define ALL(member) memset(&v.member, 0xff, sizeof(v.member))
#define SET(member, mask) \
  for (size_t i = 0; i < sizeof(v.member); ++i) \
    ((u8*)&v.member)[i] = (u64)(mask) >> 8 * (sizeof(v.member) - 1 - i)
static void show(const void* bytes, size_t size) {
  for (size_t i = 0; i < size; ++i) printf("%02x", ((const u8*)bytes)[i]);
  puts("");
}
"""


def run_c(declarations, statements):
    """Compiles and runs the statements, each of which prints one line."""
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "probe.c"), Path(folder, "probe")
        source.write_text(PRELUDE + declarations + "\nint main(void) {\n"
                          + "\n".join(statements) + "\n}\n")
        subprocess.run(["cc", "-w", "-o", program, source], check=True, timeout=120)
        return subprocess.check_output([program], text=True, timeout=60).splitlines()


def bit_range(data):
    """The first set bit, counted from the top of byte 0, and how many follow it."""
    bits = "".join(f"{byte:08b}" for byte in data)
    found = re.fullmatch("(0*)(1+)0*", bits)
    assert found, f"the bits are not one run: {data.hex()}"
    return [len(found[1]), len(found[2])]


class Vendor:
    def __init__(self, packages):
        self.kernel = next(Path(packages).glob("usr/src/linux-headers-*/include/linux/mlx5"))
        self.suite = Path(packages, "usr/share/doc/rdma-core/tests")
        texts = [path.read_text() for path in sorted(self.kernel.glob("*.h"))]
        texts.append(Path("/usr/include/infiniband/mlx5dv.h").read_text())
        self.text = re.sub(r"/\*.*?\*/", "", "\n".join(texts), flags=re.S)

    def constant(self, expression):
        """The value of an expression over enumerators and macros."""
        def value_of(name):
            found = re.search(rf"\b{name[0]}\s*=\s*([^,}}\n]+)|#define\s+{name[0]}\s+(.+)",
                              self.text)
            assert found, f"the vendor's headers lack {name[0]}"
            return f"({self.constant(found[1] or found[2])})"
        expression = re.sub(r"(?<=[0-9a-f])(ull|ULL|u|U)\b", "", expression)
        expression = re.sub(r"\bBIT\((\d+)\)", r"(1 << \1)", expression)
        arithmetic = re.sub(r"\bMLX5_\w+", value_of, expression)
        assert re.fullmatch(r"[0-9a-fA-Fx<>|()+\-*\s]+", arithmetic), arithmetic
        return eval(arithmetic)

    def in_bit_structs(self, places):
        """For (struct, first member, last member): mlx5_ifc.h makes each bit a byte."""
        statements = [
            f'{{ struct mlx5_ifc_{struct}_bits v; printf("%td %td\\n", (u8*)&v.{first} - (u8*)&v, '
            f"(u8*)&v.{last} + sizeof(v.{last}) - (u8*)&v.{first}); }}"
            for struct, first, last in places]
        lines = run_c(f'#include "{self.kernel}/mlx5_ifc.h"', statements)
        return [[int(word) for word in line.split()] for line in lines]

    def _kernel_structs(self):
        """The rest of these headers needs a whole kernel, so the structs are lifted out."""
        names = ("health_buffer|mlx5_init_seg|mlx5_cmd_layout|mlx5_cmd_prot_block|mlx5_eqe\\w*|"
                 "ev_data|mlx5_wqe_umr_ctrl_seg|mlx5_wqe_xrc_seg|mlx5_mini_cqe8|"
                 "mlx5_wqe_eth_seg|mlx5_cqe64|mlx5_bsf|mlx5_bsf_inl|mlx5_seg_set_psv|"
                 "mlx5_sig_err_cqe")
        text = "".join((self.kernel / name).read_text() for name in ("device.h", "qp.h"))
        found = re.findall(rf"^(?:struct|union) (?:{names}) \{{.*?^\}}[^;]*;", text, re.S | re.M)
        return "\n".join(found)

    def in_c_structs(self, probes, from_kernel):
        """For (struct, statement): the bits that the statement sets in a zeroed `v`."""
        def literal(name):
            return f"{self.constant(name[0])}ull"
        statements = [
            f"{{ struct {struct} v; memset(&v, 0, sizeof(v)); {statement}; show(&v, sizeof(v)); }}"
            for struct, statement in probes]
        declarations = self._kernel_structs() if from_kernel else "#include <infiniband/mlx5dv.h>"
        if from_kernel:
            declarations = re.sub(r"\bMLX5_\w+", literal, declarations)
        lines = run_c(declarations, [re.sub(r"\bMLX5_\w+", literal, each) for each in statements])
        return [bit_range(bytes.fromhex(line)) for line in lines]

    def in_packets(self, places):
        """For (class, field) of the definitions in rdma-core's test suite."""
        definitions = {"__name__": "definitions"}
        exec(gzip.decompress((self.suite / "mlx5_prm_structs.py.gz").read_bytes()), definitions)
        ranges = []
        for name, field in places:
            packet = definitions[name]
            kind = packet().get_field(field)
            ones = (1 << getattr(kind, "size", kind.sz * 8)) - 1
            pair = zip(bytes(packet(**{field: ones})), bytes(packet(**{field: 0})))
            ranges.append(bit_range(bytes(a ^ b for a, b in pair)))
        return ranges
