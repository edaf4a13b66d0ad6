/* SPDX-License-Identifier: BSD-2-Clause */
#include "catalog.h"

#include "base/compat.h"
#include "discover.h"
#include "library.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const search_path[] = {
	SYSCONFDIR "/dat.conf", // NOLINT(bugprone-suspicious-missing-comma)
	"/etc/dat.conf",        "/etc/rdma/dat.conf", "/usr/local/etc/dat.conf", NULL,
};

static const char *const search_path_1_2[] = {
	"/etc/rdma/compat-dapl/dat.conf",
	"/etc/ofed/compat-dapl/dat.conf",
	NULL,
};

/*
 * The text of dat/dat.conf, which `make install` and the packages put in place. Installations keep
 * their copy for ever, so a new text would have to be added here, and this one kept.
 */
static const char sample[] =
	"# The interface adapters (IAs) that DAT programs open by name: see dat.conf(5).\n"
	"#\n"
	"# This file is optional. Devices that it does not name are discovered, as are\n"
	"# ofa-v2-tcp and ofa-v2-shm. `datinfo` shows every IA and whether it works, and\n"
	"# `datinfo --conf` prints the lines for this machine.\n"
	"#\n"
	"# name api thread-safety default library provider-version \"device port\" \"\"\n"
	"ofa-v2-ib0 u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 \"ib0 0\" \"\"\n";

/* dat.conf is read on first use, by which time the program may have changed directory. */
static char first_directory[PATH_MAX];

__attribute__((constructor)) static void note_directory(void)
{
	const char *override = secure_getenv("DAT_OVERRIDE");

	if (override && *override != '/' && !getcwd(first_directory, sizeof(first_directory)))
		first_directory[0] = '\0';
}

static bool append(struct datr_catalog *catalog, const struct datr_entry *entry)
{
	if (catalog->count == catalog->capacity) {
		size_t capacity = DAPL_MAX(16, 2 * catalog->capacity);
		struct datr_entry *grown = reallocarray(catalog->entries, capacity, sizeof(*grown));

		if (!grown)
			return false;
		catalog->entries = grown;
		catalog->capacity = capacity;
	}
	catalog->entries[catalog->count++] = *entry;
	return true;
}

const struct datr_entry *datr_catalog_find(const struct datr_catalog *catalog, const char *name)
{
	for (size_t i = 0; i < catalog->count; i++)
		if (!catalog->entries[i].fault && strcmp(catalog->entries[i].name, name) == 0)
			return &catalog->entries[i];
	return NULL;
}

bool datr_catalog_offer(struct datr_catalog *catalog, const struct datr_entry *entry)
{
	if ((catalog->only && strcmp(entry->name, catalog->only) != 0) ||
	    datr_catalog_find(catalog, entry->name))
		return true;

	struct datr_entry copy = *entry;
	char *name = strdup(entry->name);
	char *params = strdup(entry->params);

	copy.name = name;
	copy.params = params;
	if (name && params && append(catalog, &copy))
		return true;
	free(name);
	free(params);
	return false;
}

/* Opening a FIFO that has no writer would block for ever. */
static int open_conf(const char *path)
{
	char anchored[2 * PATH_MAX];

	if (*path != '/' && *first_directory) {
		snprintf(anchored, sizeof(anchored), "%s/%s", first_directory, path);
		path = anchored;
	}

	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

	if (fd >= 0)
		fcntl(fd, F_SETFL, 0);
	return fd;
}

/* A file that cannot be read counts as written by someone, so that its fault is reported. */
static bool is_written(const char *path, bool *exists)
{
	char text[sizeof(sample)];
	int fd = open_conf(path);

	*exists = fd >= 0 || (errno != ENOENT && errno != ENOTDIR);
	if (fd < 0)
		return *exists;

	ssize_t size = pread(fd, text, sizeof(text), 0);

	close(fd);
	return size != sizeof(sample) - 1 || memcmp(text, sample, sizeof(sample) - 1) != 0;
}

/* The first file that someone wrote is the one. An untouched sample hides no other file. */
static const char *find_conf(const char *const *search)
{
	const char *first_sample = NULL;

	for (const char *const *path = search; *path; path++) {
		bool exists;

		if (is_written(*path, &exists))
			return *path;
		if (exists && !first_sample)
			first_sample = *path;
	}
	return first_sample;
}

/* Returns the size of the text, which is 0 if the file is at fault. */
static size_t read_text(struct datr_catalog *catalog, int fd)
{
	size_t size = 0;
	ssize_t got = 1;

	while (got > 0 && size <= DATR_CONF_MAX_BYTES) {
		got = TEMP_FAILURE_RETRY(
			read(fd, catalog->text + size, DATR_CONF_MAX_BYTES + 1 - size));
		size += (size_t)DAPL_MAX(got, 0);
	}

	if (got < 0)
		snprintf(catalog->fault, sizeof(catalog->fault), "cannot read: %m");
	else if (size > DATR_CONF_MAX_BYTES)
		snprintf(catalog->fault, sizeof(catalog->fault),
			 "larger than the limit of %d bytes (1 MiB)", DATR_CONF_MAX_BYTES);
	else if (size >= 2 && (memcmp(catalog->text, "\xff\xfe", 2) == 0 ||
			       memcmp(catalog->text, "\xfe\xff", 2) == 0))
		snprintf(catalog->fault, sizeof(catalog->fault), "UTF-16; save the file as UTF-8");
	return *catalog->fault ? 0 : size;
}

static bool read_entries(struct datr_catalog *catalog, int fd)
{
	catalog->text = malloc(DATR_CONF_MAX_BYTES + 1);
	if (!catalog->text)
		return false;

	size_t size = read_text(catalog, fd);
	char *trimmed = realloc(catalog->text, size + 1);

	if (trimmed)
		catalog->text = trimmed;

	struct datr_conf_reader reader = datr_conf_begin(catalog->text, size);

	for (struct datr_entry entry; datr_conf_next(&reader, &entry);) {
		entry.path = catalog->path;
		if (!append(catalog, &entry))
			return false;
	}
	return true;
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int by_line(const void *left, const void *right)
{
	const struct datr_entry *a = left, *b = right;

	return COMPARE(a->line, b->line);
}

/* Entries that cannot be opened sort last, as equals. */
static int by_key(const struct datr_entry *a, const struct datr_entry *b)
{
	if (!datr_entry_usable(a) || !datr_entry_usable(b))
		return COMPARE(datr_entry_usable(b), datr_entry_usable(a));
	if (a->major != b->major)
		return COMPARE(a->major, b->major);
	if (a->minor != b->minor)
		return COMPARE(a->minor, b->minor);
	if (a->thread_safe != b->thread_safe)
		return COMPARE(a->thread_safe, b->thread_safe);
	return strcmp(a->name, b->name);
}

bool datr_same_key(const struct datr_entry *a, const struct datr_entry *b)
{
	return datr_entry_usable(a) && by_key(a, b) == 0;
}

static int by_key_then_line(const void *a, const void *b)
{
	int order = by_key(a, b);

	return order ? order : by_line(a, b);
}

/* Comparing every pair of entries would take seconds for the largest file, so they are sorted. */
static void mark_alternates(struct datr_catalog *catalog)
{
	struct datr_entry *entries = catalog->entries;

	if (catalog->count < 2)
		return;
	qsort(entries, catalog->count, sizeof(*entries), by_key_then_line);
	for (size_t i = 1; i < catalog->count; i++)
		entries[i].alternate = datr_same_key(&entries[i - 1], &entries[i]);
	qsort(entries, catalog->count, sizeof(*entries), by_line);
}

/* `path` is NULL if there is no file, which gives an empty catalog. */
static struct datr_catalog *read_file(const char *path)
{
	struct datr_catalog *catalog = calloc(1, sizeof(*catalog));

	if (!catalog || !path)
		return catalog;
	snprintf(catalog->path, sizeof(catalog->path), "%s", path);

	int fd = open_conf(path);

	if (fd < 0) {
		snprintf(catalog->fault, sizeof(catalog->fault), "cannot open: %m");
		return catalog;
	}

	bool complete = read_entries(catalog, fd);

	close(fd);
	if (!complete) {
		datr_catalog_free(catalog);
		return NULL;
	}
	mark_alternates(catalog);
	return catalog;
}

static bool add_second_file(struct datr_catalog *catalog, const char *const *search)
{
	catalog->second_file = read_file(find_conf(search));
	if (!catalog->second_file)
		return false;
	for (size_t i = 0; i < catalog->second_file->count; i++)
		if (!append(catalog, &catalog->second_file->entries[i]))
			return false;
	return true;
}

/* Every line for DAT 1 is served as 1.2, which includes the minor versions before it. */
static void modernise(struct datr_catalog *catalog)
{
	for (size_t i = 0; i < catalog->count; i++) {
		struct datr_entry *entry = &catalog->entries[i];

		if (entry->fault || entry->major != 1)
			continue;

		const char *successor = datr_library_for_1_2(entry->library);

		if (successor)
			entry->library = successor;
		entry->minor = 2;
	}
}

static struct datr_catalog *read_catalog(const struct datr_settings *settings,
					 const struct datr_places *places, bool for_1_2)
{
	char providers[PATH_MAX];
	const struct datr_places real = { search_path, "/sys", providers, search_path_1_2 };
	bool discover = settings->discover && (!settings->override || settings->adapter);

	if (!places) {
		datr_library_directory(providers);
		places = &real;
	}

	struct datr_catalog *catalog =
		read_file(settings->override ? settings->override : find_conf(places->search));
	bool complete = catalog;

	/* DAT_OVERRIDE's file is the whole list, but for the adapter that DAT_ADAPTER asks for. */
	if (complete && settings->override)
		catalog->only = settings->adapter;
	if (complete && for_1_2) {
		if (!settings->override && places->search_1_2)
			complete = add_second_file(catalog, places->search_1_2);
		modernise(catalog);
		complete = complete && (!discover || datr_discover_1_2(catalog, places));
	}
	if (complete && (!discover || datr_discover(catalog, places, settings->tcp_interface)))
		return catalog;
	datr_catalog_free(catalog);
	return NULL;
}

struct datr_catalog *datr_catalog_read(const struct datr_settings *settings,
				       const struct datr_places *places)
{
	return read_catalog(settings, places, false);
}

struct datr_catalog *datr_catalog_read_1_2(const struct datr_settings *settings,
					   const struct datr_places *places)
{
	return read_catalog(settings, places, true);
}

struct datr_catalog *datr_catalog_of_devices(const char *tcp_interface)
{
	static const char *const nowhere[] = { NULL };
	const struct datr_settings settings = { .discover = true, .tcp_interface = tcp_interface };
	char providers[PATH_MAX];

	datr_library_directory(providers);
	return read_catalog(&settings, &(struct datr_places){ nowhere, "/sys", providers, NULL },
			    false);
}

static void free_one(struct datr_catalog *catalog)
{
	if (!catalog)
		return;
	/* The strings of a line are part of its file's text. */
	for (size_t i = 0; i < catalog->count; i++) {
		if (catalog->entries[i].line)
			continue;
		free((char *)catalog->entries[i].name);
		free((char *)catalog->entries[i].params);
	}
	free(catalog->entries);
	free(catalog->text);
	free(catalog);
}

void datr_catalog_free(struct datr_catalog *catalog)
{
	if (catalog)
		free_one(catalog->second_file);
	free_one(catalog);
}
