// SPDX-License-Identifier: MIT
/*
 * The remoteproc driver of the emulated board, whose Cortex-M4 is a second QEMU on the same RAM.
 *
 * It supplies only what any board's driver does: the address map, power, and a mailbox. Loading,
 * the resource table, virtio and RPMsg are the kernel's own. The mailbox is a PL011, on which any
 * byte is an interrupt. Power is asked of the script that runs QEMU, through the console.
 */
#include <linux/delay.h>
#include <linux/interrupt.h>
#include <linux/io.h>
#include <linux/iopoll.h>
#include <linux/module.h>
#include <linux/of.h>
#include <linux/of_reserved_mem.h>
#include <linux/platform_device.h>
#include <linux/remoteproc.h>

#include "remoteproc_internal.h"

/* The core sees the shared RAM at CORE_RAM, and its flash at 0. */
#define HOST_RAM 0xb7d00000
#define CORE_RAM 0x21000000

#define UART_DATA 0x00
#define UART_INTERRUPT_MASK 0x38
#define UART_RECEIVED BIT(4)

static bool hold, held;
module_param(hold, bool, 0644);
MODULE_PARM_DESC(hold, "Kicks wait, as on an i.MX whose core does not empty the mailbox");
module_param(held, bool, 0444);
MODULE_PARM_DESC(held, "A kick is waiting");

struct board {
	void __iomem *mailbox;
	/* The script writes 1 here once the core runs, and 0 once it has stopped. */
	void __iomem *power;
};

static int map_region(struct rproc *rproc, struct rproc_mem_entry *mem)
{
	mem->va = (void *)ioremap_wc(mem->dma, mem->len);
	mem->is_iomem = true;
	return mem->va ? 0 : -ENOMEM;
}

static int unmap_region(struct rproc *rproc, struct rproc_mem_entry *mem)
{
	iounmap((void __iomem *)mem->va);
	return 0;
}

static int board_prepare(struct rproc *rproc)
{
	struct device *dev = rproc->dev.parent;
	struct of_phandle_iterator it;
	int index = 0, error;

	of_for_each_phandle(&it, error, dev->of_node, "memory-region", NULL, 0) {
		struct reserved_mem *region = of_reserved_mem_lookup(it.node);
		const char *name = it.node->name;
		struct rproc_mem_entry *mem;
		u32 address;

		if (!region)
			return -EINVAL;
		address = strcmp(name, "flash") ? region->base - HOST_RAM + CORE_RAM : 0;
		if (strcmp(name, "vdev0buffer"))
			mem = rproc_mem_entry_init(dev, NULL, region->base, region->size, address,
						   map_region, unmap_region, "%s", name);
		else
			mem = rproc_of_resm_mem_entry_init(dev, index, region->size, region->base,
							   "%s", name);
		if (!mem)
			return -ENOMEM;
		rproc_add_carveout(rproc, mem);
		index++;
	}
	return 0;
}

/* As on i.MX and the STM32MP1, an image needs no resource table. */
static int board_parse_fw(struct rproc *rproc, const struct firmware *fw)
{
	if (rproc_elf_load_rsc_table(rproc, fw))
		dev_info(&rproc->dev, "no resource table\n");
	return 0;
}

static int set_power(struct rproc *rproc, bool on)
{
	struct board *board = rproc->priv;
	u32 state;

	writel(!on, board->power);
	pr_crit("board: power %s\n", on ? "on" : "off");
	return readl_poll_timeout(board->power, state, state == on, 5000, 60 * USEC_PER_SEC);
}

static int board_start(struct rproc *rproc)
{
	return set_power(rproc, true);
}

static int board_stop(struct rproc *rproc)
{
	return set_power(rproc, false);
}

static void board_kick(struct rproc *rproc, int ring)
{
	struct board *board = rproc->priv;

	while (READ_ONCE(hold)) {
		WRITE_ONCE(held, true);
		msleep(5);
	}
	WRITE_ONCE(held, false);
	if (board->mailbox)
		writel(1, board->mailbox + UART_DATA);
}

static irqreturn_t board_acknowledge(int irq, void *data)
{
	struct board *board = ((struct rproc *)data)->priv;

	readl(board->mailbox + UART_DATA);
	return IRQ_WAKE_THREAD;
}

static irqreturn_t board_serve(int irq, void *data)
{
	rproc_vq_interrupt(data, 0);
	rproc_vq_interrupt(data, 1);
	return IRQ_HANDLED;
}

static const struct rproc_ops board_ops = {
	.prepare = board_prepare,
	.start = board_start,
	.stop = board_stop,
	.kick = board_kick,
	.parse_fw = board_parse_fw,
	.load = rproc_elf_load_segments,
	.find_loaded_rsc_table = rproc_elf_find_loaded_rsc_table,
	.sanity_check = rproc_elf_sanity_check,
	.get_boot_addr = rproc_elf_get_boot_addr,
};

static int board_probe(struct platform_device *pdev)
{
	struct device *dev = &pdev->dev;
	struct rproc *rproc = devm_rproc_alloc(dev, "m4", &board_ops, NULL, sizeof(struct board));
	int irq = platform_get_irq_optional(pdev, 0), error;
	struct board *board;

	if (!rproc)
		return -ENOMEM;
	rproc->auto_boot = false;
	board = rproc->priv;
	board->power = devm_platform_ioremap_resource(pdev, 0);
	if (IS_ERR(board->power))
		return PTR_ERR(board->power);

	/* A tree that gives the mailbox to user space leaves it out here. */
	if (irq > 0) {
		board->mailbox = devm_platform_ioremap_resource(pdev, 1);
		if (IS_ERR(board->mailbox))
			return PTR_ERR(board->mailbox);
		error = devm_request_threaded_irq(dev, irq, board_acknowledge, board_serve, 0, "m4", rproc);
		if (error)
			return error;
		writel(UART_RECEIVED, board->mailbox + UART_INTERRUPT_MASK);
	}
	return devm_rproc_add(dev, rproc);
}

static const struct of_device_id board_ids[] = { { .compatible = "transom,emulated-m4" }, {} };

static struct platform_driver board_driver = {
	.probe = board_probe,
	.driver = { .name = "transom-board", .of_match_table = board_ids },
};
module_platform_driver(board_driver);

MODULE_DESCRIPTION("remoteproc for Transom's emulated board");
MODULE_LICENSE("Dual MIT/GPL");
