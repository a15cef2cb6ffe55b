/* Who defines an OpenVX constant. */
#ifndef LANNER_VX_VENDORS_H
#define LANNER_VX_VENDORS_H

enum vx_vendor_id_e { VX_ID_KHRONOS = 0x000, VX_ID_AMD = 0x00D };

#endif
