"""Makes an initramfs of BusyBox and some modules, for a QEMU that a test starts by hand."""

import lzma
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"


def modules_for(tree, names):
    """The files in the order of loading. depmod writes beside them, so it is shown links."""
    with tempfile.TemporaryDirectory() as root:
        index = Path(root, "lib/modules", tree.name)
        index.mkdir(parents=True)
        for part in tree.glob("modules.*"):
            shutil.copy(part, index)
        (index / "kernel").symlink_to(tree / "kernel")
        subprocess.run(["depmod", "-b", root, tree.name], check=True, env={"PATH": PATH})
        plan = subprocess.check_output(
            ["modprobe", "--config=/dev/null", "-d", root, "-S", tree.name, "--show-depends", "-a",
             *names], env={"PATH": PATH}, text=True)
        files = (line.split()[1] for line in plan.splitlines() if line.startswith("insmod"))
        return [Path(file).resolve() for file in dict.fromkeys(files)]


def make_initramfs(tree, names, script):
    """Its init loads those modules of the kernel's tree, runs the script, and powers off."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        shutil.copy(shutil.which("busybox"), root)
        init = ["#!/busybox sh", "/busybox mkdir /bin /proc /sys", "/busybox --install -s /bin",
                "mount -t proc proc /proc", "mount -t sysfs sysfs /sys"]
        for module in modules_for(tree, names):
            name = module.name.removesuffix(".xz")
            (root / name).write_bytes(lzma.decompress(module.read_bytes()))
            init.append(f"insmod /{name}")
        (root / "init").write_text("\n".join([*init, script, "poweroff -f\n"]))
        (root / "init").chmod(0o755)
        return subprocess.check_output(["busybox", "cpio", "-o", "-H", "newc"], cwd=root,
                                       input="\n".join(os.listdir(root)).encode())
