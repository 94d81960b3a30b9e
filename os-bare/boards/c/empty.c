/* The start-up code and nothing else. Footprints are the growth over this image. */

int main(void) { return 0; }
